<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>A seeded maze at twice the scale, which ends at its goal and pays nothing.</Summary>
  </About>
  <ServerSection>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,18*1,2;1;"/>
      <MazeDecorator>
        <SizeAndPosition width="5" length="5" height="4" scale="2" xOrigin="-8" yOrigin="20" zOrigin="3"/>
        <Seed>77</Seed>
        <AllowDiagonalMovement>true</AllowDiagonalMovement>
        <GapProbability>0.3</GapProbability>
        <StartBlock type="snow" fixedToEdge="false"/>
        <EndBlock type="netherrack" fixedToEdge="false"/>
        <PathBlock type="stone"/>
        <FloorBlock type="dirt"/>
        <GapBlock type="air"/>
        <Waypoints quantity="2">
          <WaypointBlock type="gold_block"/>
        </Waypoints>
        <AddQuitProducer description="through"/>
        <AddNavigationObservations/>
      </MazeDecorator>
      <ServerQuitFromTimeUp timeLimitMs="8000"/>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection>
    <Name>Tester</Name>
    <AgentStart>
      <Placement x="0" y="21" z="0"/>
    </AgentStart>
    <AgentHandlers>
      <VideoProducer>
        <Width>62</Width>
        <Height>62</Height>
      </VideoProducer>
      <ContinuousMovementCommands/>
      <MissionQuitCommands/>
    </AgentHandlers>
  </AgentSection>
</Mission>
