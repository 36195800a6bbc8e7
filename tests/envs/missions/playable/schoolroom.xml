<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>One seeded room of a classroom, with two verbs allowed.</Summary>
  </About>
  <ModSettings>
    <MsPerTick>20</MsPerTick>
  </ModSettings>
  <ServerSection>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,18*1,2;1;"/>
      <ClassroomDecorator seed="12">
        <specification>
          <width>9</width>
          <height>7</height>
          <length>8</length>
          <pathLength>0</pathLength>
          <divisions>
            <southNorth>0</southNorth><eastWest>0</eastWest><aboveBelow>0</aboveBelow>
          </divisions>
          <horizontalObstacles>
            <gap>0</gap><bridge>0</bridge><door>0</door><puzzle>0</puzzle><jump>0</jump>
          </horizontalObstacles>
          <verticalObstacles>
            <stairs>0</stairs><ladder>0</ladder><jump>0</jump>
          </verticalObstacles>
          <hintLikelihood>0</hintLikelihood>
        </specification>
      </ClassroomDecorator>
      <ServerQuitFromTimeUp timeLimitMs="9000"/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection>
    <Name>Tester</Name>
    <AgentStart>
      <Placement x="0" y="0" z="0"/>
    </AgentStart>
    <AgentHandlers>
      <VideoProducer>
        <Width>64</Width>
        <Height>64</Height>
      </VideoProducer>
      <ContinuousMovementCommands>
        <ModifierList type="allow-list">
          <command>strafe</command>
          <command>turn</command>
        </ModifierList>
      </ContinuousMovementCommands>
      <AgentQuitFromTouchingBlockType>
        <Block type="gold_block"/>
      </AgentQuitFromTouchingBlockType>
    </AgentHandlers>
  </AgentSection>
</Mission>
