<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>Open ground, continuous moves, and a marker under a floating ball.</Summary>
  </About>
  <ModSettings>
    <PrioritiseOffscreenRendering>true</PrioritiseOffscreenRendering>
  </ModSettings>
  <ServerSection>
    <ServerHandlers>
      <FlatWorldGenerator/>
      <DrawingDecorator>
        <DrawSphere x="6" y="9" z="6" radius="2" type="glowstone"/>
      </DrawingDecorator>
      <ServerQuitFromTimeUp timeLimitMs="12000" description="late"/>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection>
    <Name>Tester</Name>
    <AgentStart>
      <Placement x="0.5" y="4" z="0.5"/>
    </AgentStart>
    <AgentHandlers>
      <VideoProducer want_depth="true">
        <Width>200</Width>
        <Height>150</Height>
      </VideoProducer>
      <ContinuousMovementCommands turnSpeedDegs="240"/>
      <RewardForReachingPosition>
        <Marker x="3.5" y="4" z="3.5" reward="0.5" tolerance="1.5" oneshot="true"/>
      </RewardForReachingPosition>
      <RewardForMissionEnd rewardForDeath="-9">
        <Reward description="arrived" reward="4"/>
        <Reward description="late" reward="-1"/>
      </RewardForMissionEnd>
      <AgentQuitFromReachingPosition>
        <Marker x="6.5" y="4" z="6.5" tolerance="1" description="arrived"/>
      </AgentQuitFromReachingPosition>
    </AgentHandlers>
  </AgentSection>
</Mission>
